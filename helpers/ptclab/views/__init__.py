"""Tables, pictures and widgets. They show a trace and decide nothing."""
