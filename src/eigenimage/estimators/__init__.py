"""The methods and the recogniser under scikit-learn's conventions."""
