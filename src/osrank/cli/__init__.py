"""The osrank command. No other package imports Hydra or OmegaConf."""
