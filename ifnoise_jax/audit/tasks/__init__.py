"""What a label is. `interface.Task` says what each task must say, and `catalogue.TASKS` names them."""
