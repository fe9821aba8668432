"""The filters: tracks of the scene, and each link's position and beam."""
