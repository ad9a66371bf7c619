"""The Kubernetes operator. It runs encode and kernel jobs as RayJobs, and keeps each job's status."""
