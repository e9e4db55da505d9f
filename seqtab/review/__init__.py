"""The page on which a person judges users to be bots or humans."""
