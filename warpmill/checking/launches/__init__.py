"""The launches that code must get right besides the ordinary one: other layouts, edges, and gradients in use."""
