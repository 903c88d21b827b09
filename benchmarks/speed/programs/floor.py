"""The least that a Starlette socket can do: relay a model's stream, or answer after two durable commits."""

import sqlite3
import sys
from contextlib import suppress
from typing import Any

import uvicorn
from openai import AsyncOpenAI
from starlette.applications import Starlette
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect


async def relay(socket: WebSocket) -> None:
    await socket.accept()
    with suppress(WebSocketDisconnect):
        async for chat in socket.iter_json():
            asked: Any = [{"role": "user", "content": chat["text"]}]
            async for chunk in await model.chat.completions.create(model="paced", messages=asked, stream=True):
                if chunk.choices and (token := chunk.choices[0].delta.content):
                    await socket.send_json({"type": "text_delta", "text": token})
            await socket.send_json({"type": "turn_finished", "status": "completed"})


async def commit_twice(socket: WebSocket) -> None:
    await socket.accept()
    async for chat in socket.iter_json():
        for text in (chat["text"], "Stored."):
            database.execute("INSERT INTO messages VALUES (?)", (text,))
            database.commit()
        await socket.send_json({"type": "turn_finished", "status": "completed", "text": "Stored."})


if __name__ == "__main__":
    model = AsyncOpenAI()
    database = sqlite3.connect("floor.db")
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE messages (text)")
    app = Starlette(routes=[WebSocketRoute("/relay", relay), WebSocketRoute("/commits", commit_twice)])
    uvicorn.run(app, port=int(sys.argv[1]), ws="websockets-sansio", log_level="warning", backlog=4096)
