"""What a step is: its options, roles and traits, and the bases that verbs and users extend."""
