"""What the commands that write share. They need only the Kubernetes API, so they work while tagwake is down."""
