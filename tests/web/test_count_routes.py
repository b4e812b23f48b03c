import pytest
from fastapi.testclient import TestClient

from partsight.web.app import create_app


@pytest.fixture
def client(taught_recognizer):
    taught_recognizer.catalog.describe("nut", aliases=["nut [M3]"])
    with TestClient(create_app(taught_recognizer), "http://localhost") as client:
        yield client


def upload_list(client, text, **fields):
    return client.post("/api/kit/list", files={"file": ("kit.csv", text.encode())}, data=fields)


def test_rows_that_differ_in_value_stay_separate_through_the_check(client):
    quantities = upload_list(client, "name,value,qty\nnut,M3,3\nnut,M4,1\n").json()
    assert quantities == {"nut [M3]": 3, "nut [M4]": 1}
    result = client.post("/api/kit/check", json={"quantities": quantities, "counts": {"nut": 4}}).json()
    assert (result["passed"], result["extra"], result["untaught"]) == (False, {"nut": 1}, {"nut [M4]": 1})


def test_names_that_differ_in_whitespace_add_up(client):
    result = client.post("/api/kit/check", json={"quantities": {"nut ": 1, "nut": 4}, "counts": {"nut": 4}}).json()
    assert result["missing"] == {"nut": 1}


def test_form_fields_select_columns_and_request_a_report(client):
    text = "Part,Description,Qty\nnut,hex,1\nNUT,hex,2\n"
    response = upload_list(client, text)
    assert response.status_code == 400
    assert "kit.csv, line 1: the name column is ambiguous" in response.json()["detail"]
    assert upload_list(client, text, name_column="Part", report="true").json() == {
        "quantities": {"nut": 1, "NUT": 2},
        "columns": [{"line": 1, "name": "Part", "quantity": "Qty"}],
        "merged": [{"name": "nut", "lines": [2, 3]}],
        "skipped": [],
    }
