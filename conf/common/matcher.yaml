# What every matcher has.
name: null # what results call it; null is the name of its config file
