"""Each kind of thing that is stored, as rows and back."""
