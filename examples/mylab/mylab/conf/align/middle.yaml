_target_: mylab.Middle
share: 0.8
