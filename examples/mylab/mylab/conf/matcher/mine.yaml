_target_: mylab.Net
depth: 2
