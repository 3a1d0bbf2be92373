"""From Hydra overrides to a finished sweep. No other package imports Hydra or OmegaConf."""
