"""The schedulers that `sampan.optimizer.lr` exports."""
