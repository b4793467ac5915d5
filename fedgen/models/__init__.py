"""Private. Networks, their losses and their samplers. No model owns a loop."""
