"""Networks in plain torch.

Shapes: B sentences, T positions, N packed rows, D width, H heads, V vocabulary. A mask is true
at real tokens.
"""
