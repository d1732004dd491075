"""Many runs as one job: planning them, running them, and comparing their scores."""
