"""The ops. A model takes the call and its arguments, and gives the results."""
