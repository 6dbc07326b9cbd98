"""Look at inputs, and convert them to the form that scans fastest."""
