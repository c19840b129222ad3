"""MS-APS (Zhao et al., ACM MM 2021): multi-source fusion and automatic predictor selection."""
