import re

from flask import Flask

app = Flask(__name__)


@app.get("/users/<name>")
def user(name):
    return {"valid": re.match(r"(\w+\s?)+$", name) is not None}  # slow
