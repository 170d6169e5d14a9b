"""Run and benchmark directories: schema, migrations and locks."""
