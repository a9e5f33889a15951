from tests.support.databases import new_database
from tests.support.postgres import free_port


def test_validate_connect_tries_connections_tables_and_columns(project, request, tmp_path):
    shop = new_database("postgres", request, tmp_path)
    shop("CREATE TABLE orders (id int PRIMARY KEY, changed date)")
    files = f"""
        - {{kind: Connection, name: shop, url: "{shop.url}"}}
        - {{kind: Connection, name: warehouse, url: "duckdb:///warehouse.duckdb"}}
        - kind: Job
          name: load
          source: shop
          destination: warehouse
          tasks:
            - {{table: orders, cursor: changed, where: "id > ${{given_later}}"}}
            - {{table: orders, to: o}}
    """
    project.write("jobs.yaml", files)
    project.cli("validate", "--connect")
    assert not (project.root / "warehouse.duckdb").exists()

    files += f"""        - table: order
            - {{table: orders, to: a, cursor: change}}
            - {{table: orders, to: b, where: nothing > 1}}
        - {{kind: Connection, name: down, url: "postgresql://app:hunter22@127.0.0.1:{free_port()}/x"}}
    """
    project.write("jobs.yaml", files)
    project.cli("validate")
    errors = project.cli("validate", "--connect", code=1).stderr
    for line, cause in ((10, "mean 'orders'"), (11, "mean 'changed'"), (12, '"nothing"'), (13, "refused")):
        assert any(f"jobs.yaml:{line}:" in error and cause in error for error in errors.splitlines()), errors
    assert "hunter22" not in errors


def test_validate_connect_tries_what_one_environment_uses(project):
    project.write("dev/orders_dev.csv", "id,total\n1,5\n")
    down = f"postgresql://app@127.0.0.1:{free_port()}/x"
    project.write(
        "jobs.yaml",
        f"""
        - {{kind: Connection, name: shop, url: "{down}"}}
        - {{kind: Connection, name: staging-shop, url: "{down}"}}
        - {{kind: Connection, name: dev-shop, url: "file://dev"}}
        - {{kind: Connection, name: warehouse, url: "{down}"}}
        - {{kind: Connection, name: dev-warehouse, url: "sqlite:///new.sqlite"}}
        - {{kind: Environment, name: staging, connections: {{shop: staging-shop}}}}
        - kind: Environment
          name: dev
          connections: {{shop: dev-shop, warehouse: dev-warehouse}}
          variables: {{stage: dev}}
        - kind: Job
          name: load
          source: shop
          destination: warehouse
          variables: {{stage: prod}}
          tasks: [{{table: "orders_${{stage}}"}}]
        """,
    )
    project.cli("validate", "--connect", "--environment", "dev")
    errors = project.cli("validate", "--connect", "--environment", "staging", code=1).stderr
    assert "connection 'staging-shop'" in errors and "connection 'shop'" not in errors
    assert "did you mean 'dev'" in project.cli("validate", "--environment", "devv", code=1).stderr
