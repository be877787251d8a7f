"""The desktop application: views over lifilab.bench."""
