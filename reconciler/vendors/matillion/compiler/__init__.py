"""Turns a job that is drawn as Matillion's components into one made of our tasks."""
