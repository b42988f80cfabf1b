"""The jobs that users ask for, each as a function that orders the stages below it."""
