"""The interactive page: linked views of an `ExploreResult`, served on the loopback interface."""
