"""The `Policy` protocol, the actor as a policy, and open-loop schedules."""
