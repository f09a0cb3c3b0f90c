"""The dedicated layout: for each rental, one SSH link and one Curio node on a host of ours."""
