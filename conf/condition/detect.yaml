# A step of a chain, as in blur+detect: the photo is damaged first, and its face is then sought.
_target_: osrank.conditions.Detect
