format: 1
name: builder
