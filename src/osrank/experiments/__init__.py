"""One sweep cell, from settings to saved results."""
