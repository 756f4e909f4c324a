"""The process, its threads, the hosts of a job, and the mesh of devices."""
