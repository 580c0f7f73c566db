import re

from fastapi import FastAPI

app = FastAPI()


@app.get("/users/{name}")
async def user(name: str):
    return {"valid": re.match(r"(\w+\s?)+$", name) is not None}  # slow
