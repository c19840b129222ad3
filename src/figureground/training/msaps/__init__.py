"""The components of the MS-APS tasks: recipes, samplers, frozen networks, losses and validation."""
