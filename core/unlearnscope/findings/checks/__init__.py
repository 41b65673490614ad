"""Could the audit have seen a leak?"""
