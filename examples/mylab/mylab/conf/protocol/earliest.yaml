_target_: mylab.Earliest
enrolled: 2
