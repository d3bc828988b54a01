"""The far end, in a container or on a server: the executor, SSH, signed orders and enrolment."""
