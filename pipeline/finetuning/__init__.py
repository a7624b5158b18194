"""Fine-tuning pretrained text and face encoders."""
