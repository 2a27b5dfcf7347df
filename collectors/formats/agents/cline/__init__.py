"""The logs of Cline and of Roo Code."""
