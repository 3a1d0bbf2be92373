_target_: mylab.Dim
gain: 0.3
