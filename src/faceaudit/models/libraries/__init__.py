"""Load the models of timm, torchvision, transformers and torch.export, and read what they carry."""
