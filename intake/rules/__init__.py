"""What an interview asks, accepts and concludes. Nothing here touches Django or a model."""
