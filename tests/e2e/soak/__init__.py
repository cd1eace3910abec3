"""The models and the clients of test_soak.py."""
