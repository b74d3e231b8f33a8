"""A project, as a program that uses the API sees it."""


class Project:
    def __init__(self, api, name="Heron", **fields):
        self.api = api
        created = api.post("/projects", json={"name": name, **fields})
        self.id = created.raise_for_status().json()["id"]
        self.path = f"/projects/{self.id}"

    def chat(self, **fields):
        return self.api.chat(project=self.id, **fields)

    def change(self, **fields):
        return self.api.patch(self.path, json=fields).raise_for_status().json()

    def add_file(self, name, text):
        upload = {"attachment_id": self.api.attach(name, text.encode())}
        return self.api.post(f"{self.path}/files", json=upload).raise_for_status().json()["id"]

    def add_note(self, text):
        added = self.api.post("/notes", json={"text": text, "project": self.id})
        return added.raise_for_status().json()["id"]

    def notes(self):
        listed = self.api.get("/notes", params={"project": self.id}).json()["items"]
        return [note["text"] for note in listed]
