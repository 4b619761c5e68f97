"""A workflow in a CDK app of one's own, fed by a topic and a bucket of the same stack."""

from aws_cdk import App, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager
from aws_cdk import aws_sns as sns

from dagbell_cdk import Gateway, Workflow

app = App()
stack = Stack(app, "shop")

login = secretsmanager.Secret(stack, "AirflowLogin")
uploads = s3.Bucket(stack, "Uploads", enforce_ssl=True)
refunds = sns.Topic(stack, "Refunds")

orders = Workflow(
    stack,
    "orders",
    name="shop",
    dag_id="process_orders",
    airflow={"url": "https://airflow.example.com", "secret": login},
    sources=[{"topic_arn": refunds}, {"bucket": uploads, "suffix": ".csv"}],
    alarm_topic=sns.Topic(stack, "Alarms"),
    retry_hours=48,
)

Gateway(stack, "Gateway", workflows=[orders])  # For the `dagbell dlq` commands.

checkout = iam.Role(stack, "Checkout", assumed_by=iam.ServicePrincipal("ecs-tasks.amazonaws.com"))
orders.queue.grant_send_messages(checkout)

app.synth()
