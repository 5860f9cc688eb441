"""The monitor inside Hugging Face's and Lightning's trainers."""
