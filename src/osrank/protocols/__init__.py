"""Who is enrolled, who is searched for, and who is held out."""
