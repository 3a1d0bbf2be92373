_target_: mylab.Booth
root: ???
