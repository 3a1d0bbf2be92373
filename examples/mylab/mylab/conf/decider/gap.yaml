_target_: mylab.Gap
