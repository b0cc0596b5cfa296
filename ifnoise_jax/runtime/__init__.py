"""What any part may need: checks of arrays, settings, XLA's options, and a process's set-up."""
