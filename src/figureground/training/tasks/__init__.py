"""One `Task` class per value of a recipe's `task` key."""
